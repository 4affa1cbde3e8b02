FUZZ_SECONDS ?= 600
FUZZERS ?= $(basename $(notdir $(wildcard tests/fuzz/*_fuzzer.cpp)))
FUZZ_FLAGS := -O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all

# What a fuzzer has learnt stays in build/fuzz/corpus for its next run.
.PHONY: fuzz
fuzz: ## Run each of FUZZERS, or every fuzzer, for FUZZ_SECONDS
	@$(INSTALL) build fuzz
	@test -f build/fuzz/build.ninja || cmake -S . -B build/fuzz -G Ninja \
	  -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_CXX_FLAGS='$(FUZZ_FLAGS)'
	cmake --build build/fuzz --parallel $(JOBS) --target $(FUZZERS)
	set -e; for fuzzer in $(FUZZERS); do \
	  mkdir -p build/fuzz/corpus/$$fuzzer; \
	  build/fuzz/$$fuzzer build/fuzz/corpus/$$fuzzer -dict=tests/fuzz/values.dict -verbosity=0 \
	    -max_total_time=$(FUZZ_SECONDS) -print_final_stats=1 -artifact_prefix=build/fuzz/; \
	done
