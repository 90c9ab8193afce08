"""The worker's reading of a batch, against the client's."""

from operator import attrgetter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from stream_mc.kafka.network import FetchedBatch, FetchedRecord

FIELD = st.none() | st.binary(max_size=200)
HEADERS = st.lists(st.tuples(st.text(max_size=5), FIELD), max_size=2)
RECORDS = st.lists(st.tuples(st.integers(0, 2**45), FIELD, FIELD, HEADERS), min_size=1, max_size=5)


def built(records, codec=0):
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 2**20)
    for number, record in enumerate(records):
        builder.append(70 * number, *record)  # with holes, as compaction leaves them
    return builder.build()


@given(RECORDS, st.integers(0, 4), st.booleans())
def test_a_batch_is_read_as_the_client_reads_it(records, codec, is_stamped_by_broker):
    data, fields = built(records, codec), attrgetter(*FetchedRecord.__struct_fields__)
    data[7] = 9  # the base offset
    data[FetchedBatch.ATTRIBUTES_OFFSET + 1] |= (
        FetchedBatch.TIMESTAMP_TYPE_MASK * is_stamped_by_broker
    )
    assert list(map(fields, FetchedBatch(data))) == list(map(fields, DefaultRecordBatch(data)))


def test_a_batch_of_the_wrong_length_is_corrupt():
    data = built([(0, b"key", b"value", [])])
    for damaged in (data[:-1], data[:-4], data + b"\0"):
        with pytest.raises(CorruptRecordError):
            list(FetchedBatch(damaged))
