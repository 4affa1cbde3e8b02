VERSIONS ?= 14 15 16 17 18
.PHONY: drills

drills: $(if $(WALFERRY_BIN),,build) ## Run the long drills on VERSIONS of PostgreSQL, and the soak
	@$(INSTALL) servers engine test
	@scripts/drills $(VERSIONS)
