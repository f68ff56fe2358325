"""A Parquet file, read as a table."""

import csv
import io

from pyarrow import parquet

from lilith.documents.document import Document
from lilith.documents.sheets.delimited import read_delimited
from lilith.documents.sheets.model import check_size


def read_parquet(data: bytes) -> Document:
    file = parquet.ParquetFile(io.BytesIO(data))
    check_size(file.metadata.num_rows * file.metadata.num_columns)
    text = io.StringIO()
    text.write("sep=,\n")
    writer = csv.writer(text)
    writer.writerow(file.schema_arrow.names)
    for batch in file.iter_batches(use_threads=False):
        writer.writerows(zip(*(column.to_pylist() for column in batch.columns), strict=True))
    return read_delimited(text.getvalue())
