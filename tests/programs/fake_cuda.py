"""The fake driver, for the Python programs that the tests write."""

import ctypes

_driver = ctypes.CDLL("libcuda.so.1")
_driver.fake_upload.argtypes = [ctypes.c_char_p, ctypes.c_size_t]
_driver.fake_record.restype = ctypes.c_void_p
_driver.fake_query.argtypes = [ctypes.c_void_p]
_driver.fake_record_event.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int]
_driver.fake_stream_wait.argtypes = [ctypes.c_void_p, ctypes.c_void_p]
_driver.fake_wait_for_event.argtypes = [ctypes.c_void_p]
_driver.fake_allocate.argtypes = _driver.fake_free.argtypes = [ctypes.c_uint64]
_driver.fake_allocate.restype = ctypes.c_uint64

SIDE_STREAM = 21

start = _driver.fake_start
start_event_thread = _driver.fake_start_event_thread
mark = _driver.fake_mark
launch = _driver.fake_launch
launch_aside = _driver.fake_launch_aside
upload = _driver.fake_upload
wait = _driver.fake_wait
launch_graph = _driver.fake_launch_graph
launch_graph_in_second_context = _driver.fake_launch_graph_in_second_context
destroy_second_context = _driver.fake_destroy_second_context
tracing_ended_by = _driver.fake_tracing_ended_by
fail_to_flush = _driver.fake_fail_to_flush
record = _driver.fake_record
query = _driver.fake_query
launch_on_side_stream = _driver.fake_launch_on_side_stream
record_event = _driver.fake_record_event
stream_wait = _driver.fake_stream_wait
wait_for_event = _driver.fake_wait_for_event
capture = _driver.fake_capture
share_card = _driver.fake_share_card
allocate_managed = _driver.fake_allocate_managed
allocate = _driver.fake_allocate
free = _driver.fake_free
step_clock = _driver.fake_step_clock
cupti_disables = _driver.fake_cupti_disables
cupti_flushes = _driver.fake_cupti_flushes
other_profiler = _driver.fake_other_profiler
detachments = _driver.fake_detachments
fail = _driver.fake_fail
held = _driver.fake_held
flushes = _driver.fake_flushes
