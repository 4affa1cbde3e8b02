.PHONY: mutants

mutants: ## Break the product in several ways, and see that the simulation notices each
	@$(INSTALL) build engine
	@$(PYTHON) tests/mutants.py
