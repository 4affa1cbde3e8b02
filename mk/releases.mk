RELEASES ?= 24.8 25.8 26.3 26.11
.PHONY: release-test

release-test: $(if $(WALFERRY_BIN),,build) ## Run the tests of ClickHouse on its RELEASES; TESTS goes to pytest
	@$(INSTALL) servers test releases
	@failed=; for release in $(RELEASES); do \
	  WALFERRY_TEST_CLICKHOUSE=$$release $(PYTEST) $(TESTS) || failed="$$failed $$release"; \
	done; test -z "$$failed" || { echo "failed on ClickHouse$$failed" >&2; exit 1; }
