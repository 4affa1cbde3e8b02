THREAD_REPORTS := $(CURDIR)/build/threads/reports
THREAD_OPTIONS := log_path=$(THREAD_REPORTS)/report suppressions=$(CURDIR)/tests/threads.supp \
  exitcode=0 atexit_sleep_ms=0
# These start the ClickHouse engine from the program under test, which cannot load it.
NOT_UNDER_THREADS := \
  $(foreach name,bench demo embedded package,--ignore=tests/integration/test_$(name).py) \
  --deselect=tests/integration/test_check.py::test_a_local_destination_is_not_made_by_looking

.PHONY: thread-test
thread-test: build ## Run the integration tests under ThreadSanitizer; TESTS goes to pytest
	@$(INSTALL) servers test
	@test -f build/threads/build.ninja || cmake --preset threads
	cmake --build --preset threads --parallel $(JOBS) --target walferry
	rm -rf $(THREAD_REPORTS) && mkdir $(THREAD_REPORTS)
	WALFERRY_BIN=build/threads/walferry WALFERRY_TEST_ENGINE_BIN=build/release/walferry \
	  TSAN_OPTIONS='$(THREAD_OPTIONS)' \
	  $(PYTEST) $(NOT_UNDER_THREADS) $(or $(TESTS),tests/integration)
	@! grep -r SUMMARY $(THREAD_REPORTS)
