VERSIONS ?= 14 15 16 17 18
.PHONY: drills newest-postgres-test

drills: $(if $(WALFERRY_BIN),,build) ## Run the long drills on VERSIONS of PostgreSQL, and the soak
	@$(INSTALL) servers engine test
	@scripts/drills $(VERSIONS)

test: newest-postgres-test

newest-postgres-test: $(if $(WALFERRY_BIN),,build) ## Run the short drills, and what 15 cannot, on 18
	@$(INSTALL) servers engine test
	@bin=$$(scripts/find-postgres 18); case $$? in \
	  0) WALFERRY_TEST_PG_BIN=$$bin $(PYTEST) --after-postgres 15 $(TESTS) ;; \
	  3) echo "NOT RUN: the drills on PostgreSQL 18, failover and reading from a standby among them" ;; \
	  *) exit 1 ;; \
	esac
