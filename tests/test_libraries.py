"""The private parts of libraries that the package overrides or calls.

If one is renamed, an override would silently do nothing. A failure here names what to look at.
"""

import inspect
import pkgutil

import pytest

PARAMETERS = {
    # kafka/network.py
    "kafka.net.compat:KafkaNetClient.await_ready": "self node_id timeout_ms",
    "kafka.net.manager:KafkaConnectionManager._build_transport": "self node timeout_at",
    "kafka.net.transport:KafkaTCPTransport._sock_recv": "self",
    "kafka.record.default_records:DefaultRecordBatch._maybe_uncompress": "self",
    # kafka/producer.py
    "kafka.producer.sender:Sender._can_split": "self batch error",
    "kafka.producer.record_accumulator:RecordAccumulator._tp_lock": "self tp",
    # kafka/login.py
    "kafka.net.sasl.msk:SaslMechanismAwsMskIam.auth_bytes": "self",
    "kafka.net.sasl.msk:AwsMskIamClient": "host access_key secret_key region token",
    # kernels/compiler.py
    "numba.core.caching:IndexDataCacheFile": "cache_path filename_base source_stamp",
    "numba.core.caching:IndexDataCacheFile.save": "self key data",
    "numba.core.caching:IndexDataCacheFile.load": "self key",
    "numba.core.codegen:JITCodeLibrary._optimize_final_module": "self",
    "numba.core.codegen:JITCodeLibrary._finalize_final_module": "self",
    "numba.core.compiler:Compiler.compile_extra": "self func",
    # recordings/physionet.py
    "wfdb.io._signal:_rd_segment": (
        "file_name dir_name pn_dir fmt n_sig sig_len byte_offset samps_per_frame skew init_value "
        "sampfrom sampto channels ignore_skew no_file sig_data return_res"
    ),
}
USES = {
    "kafka.record.memory_records:MemoryRecords.next_batch": "DefaultRecordBatch(",
    "kafka.record.default_records:DefaultRecordBatch.__iter__": "self._maybe_uncompress",
    "kafka.record.default_records:DefaultRecordBatch._read_msg": "self._buffer self._pos",
    "kafka.net.transport:KafkaTCPTransport": "self._sock_recv() self._sock.",
    "kafka.producer.kafka:KafkaProducer": "._sender ._accumulator ._transaction_manager",
    "kafka.producer.sender:Sender": "self._can_split(",
    "kafka.producer.record_accumulator:RecordAccumulator": (
        "self._flushes_in_progress.decrement self._incomplete.add self._batches["
    ),
    "numba.core.dispatcher:Dispatcher": "self._cache.load_overload self._cache.save_overload",
    "numba.core.caching:Cache": "self._cache_file.load self._cache_file.save self._impl",
    "numba.core.caching:IndexDataCacheFile": (
        "self._dump self._open_for_write self._data_path self._data_name self._source_stamp"
    ),
    "wfdb.io._signal": "BYTES_PER_SAMPLE[ INVALID_SAMPLE_VALUE[",
}


@pytest.mark.parametrize("name", PARAMETERS)
def test_a_private_function_takes_what_it_is_given(name):
    found = inspect.signature(pkgutil.resolve_name(name)).parameters
    assert list(found) == PARAMETERS[name].split(), f"{name} has changed"


@pytest.mark.parametrize("name", USES)
def test_a_library_still_uses_what_is_replaced_or_read(name):
    source = inspect.getsource(pkgutil.resolve_name(name))
    assert [part for part in USES[name].split() if part not in source] == [], f"{name} has changed"
