"""The pretend driver, for the Python programs that the tests write."""

import ctypes

_driver = ctypes.CDLL("libcuda.so.1")
_driver.pretend_upload.argtypes = [ctypes.c_char_p, ctypes.c_size_t]

start = _driver.pretend_start
launch = _driver.pretend_launch
launch_aside = _driver.pretend_launch_aside
upload = _driver.pretend_upload
wait = _driver.pretend_wait
other_profiler = _driver.pretend_other_profiler
detachments = _driver.pretend_detachments
fail = _driver.pretend_fail
held = _driver.pretend_held
flushes = _driver.pretend_flushes
