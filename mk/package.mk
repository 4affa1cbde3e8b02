.PHONY: package

package: build ## Build the Debian packages into build/release/packages
	@$(INSTALL) package
	cpack --config build/release/CPackConfig.cmake
	rm -rf build/release/packages/_CPack_Packages
