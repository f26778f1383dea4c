# Sanitizer runs of the core, without Python. The root Makefile calls these.
#   check: short and seeded, with any compiler.    fuzz: SECONDS per target, with clang's libFuzzer.
OUT ?= ../../build/sanitize
SECONDS ?= 600
TARGETS = decoder stream vocabulary
FLAGS = -std=c++17 -O1 -g1 -I.. -ffp-contract=off -pthread \
	-D_GLIBCXX_ASSERTIONS -DMOTIONPIECE_PLAIN_CODE -Wall -Wextra -Wshadow -Werror
MEMORY = -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
CORE = $(wildcard ../codec/*.cpp ../train/*.cpp ../quantize/*.cpp ../kinds/*.cpp ../*_basis/*.cpp)
SOURCES = $(CORE) $(wildcard ../*/*.h *.cpp)

# One translation unit builds several times faster than a dozen.
hash := \#
build = mkdir -p $(OUT) && printf '$(hash)include "%s"\n' $(CORE) $(2) | $(1) $(FLAGS) -I. -x c++ - -o $@

.PHONY: check fuzz
check: $(OUT)/random $(OUT)/threads
	for target in $(TARGETS); do MOTIONPIECE_FUZZ=$$target $(OUT)/random 3000 || exit; done
	$(OUT)/threads

fuzz: $(TARGETS:%=fuzz-%)
fuzz-%: $(OUT)/libfuzzer
	mkdir -p $(OUT)/$*
	MOTIONPIECE_FUZZ=$* $< -max_total_time=$(SECONDS) -max_len=1024 -len_control=0 -verbosity=0 -print_funcs=0 \
		-print_final_stats=1 -artifact_prefix=$(OUT)/$*- $(OUT)/$*

$(OUT)/random: $(SOURCES)
	$(call build,$(CXX) $(MEMORY),targets.cpp random_main.cpp)
$(OUT)/threads: $(SOURCES)
	$(call build,$(CXX) -fsanitize=thread,threads.cpp)
$(OUT)/libfuzzer: $(SOURCES)
	$(call build,clang++ $(MEMORY) -fsanitize=fuzzer,targets.cpp)
