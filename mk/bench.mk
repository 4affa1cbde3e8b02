.PHONY: bench

bench: $(if $(WALFERRY_BIN),,build) ## Measure against the targets; ONLY=load,lag SCALE=0.05 RECORD=1
	@$(INSTALL) servers engine bench
	@$(PYTHON) -m bench $(if $(ONLY),--only '$(ONLY)') $(if $(SCALE),--scale '$(SCALE)') \
		$(if $(filter-out 0,$(RECORD)),--record)
