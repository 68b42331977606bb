import os

import pytest

from tests.reporting.browser import chromium, find_chromium
from tests.reporting.runs import HOSTILE, Sketch, frozen, make_run, network


@pytest.fixture(scope="session")
def mixed(tmp_path_factory):
    """Frozen and fine-tuned trials that are complete, pruned and failed. Tests leave its data as it is."""
    return make_run(tmp_path_factory.mktemp("mixed"))


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    """Markup, control characters and great length in every name that a user controls."""
    name = f"{HOSTILE}\x01\u202e{'W' * 300}"
    sketches = [
        *(
            frozen(f"{n}{name}", f"{k}{name}", 1 + n / 4 + k / 8, search=name)
            for n in range(3)
            for k in range(3)
        ),
        Sketch({name: name}, status="failed", search=name, error=name),
        network(name, search=f"../{name}"),
        network("adam", search=f"./{name}"),
    ]
    return make_run(
        tmp_path_factory.mktemp("hostile"),
        sketches,
        classes=(f"a{name}", f"b{name}"),
        file_name=name,
        name=name,
        data_notes=[name],
        ensembles={f"e{name}": {"method": "top", "size": 2}},
    )


@pytest.fixture(scope="module")
def browser():
    if not find_chromium() and not os.environ.get("CI"):
        pytest.skip("no chromium on PATH")
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page logs anything, opens a dialog or asks for another file."""
    trouble = []
    with browser.new_context() as context:

        def open_file(path, width=1200):
            page, address = context.new_page(), path.as_uri()
            page.set_viewport_size({"width": width, "height": 900})
            page.set_default_timeout(10_000)
            for event in ("console", "pageerror", "dialog"):
                page.on(event, lambda happened: trouble.append(happened))
            page.on("request", lambda request: request.url == address or trouble.append(request.url))
            page.goto(address)
            return page

        yield open_file
    assert not trouble
