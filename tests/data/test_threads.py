import time

from farm.data.threads import in_threads


def test_results_keep_their_order_and_work_stays_near_the_caller():
    started = []

    def work(number):
        started.append(number)
        time.sleep(0.002 * (number % 100 < 20))
        return number

    for expected, number in zip(range(300), in_threads(work, range(300)), strict=True):
        assert number == expected
        assert len(started) <= number + 17
