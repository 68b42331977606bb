"""SQL over the tables of a run."""

import duckdb
import pyarrow as pa

from farm.errors import FarmError
from farm.store.folder import TABLES, RunFolder


def run_query(folder: RunFolder, sql: str) -> pa.Table:
    # DuckDB would otherwise download an extension whenever a query names one of its functions.
    with duckdb.connect(
        config={"autoinstall_known_extensions": False, "python_enable_replacements": False}
    ) as db:
        for name in TABLES:
            if name in sql.lower():
                db.register(name, folder.table(name))
        try:
            result = db.sql(sql)
            if result is None:
                raise FarmError("the query returns no rows. Start it with SELECT.")
            return result.to_arrow_table()
        except duckdb.Error as error:
            cause = (
                str(error).split("\nDid you mean")[0] if isinstance(error, duckdb.CatalogException) else error
            )
            raise FarmError(
                f"{cause}\nThe tables are {', '.join(TABLES)}. Put double quotes around a column whose "
                'name has dots, as in "classifier.logistic.C".'
            ) from None
