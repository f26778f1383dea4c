# Sanitizer runs of the core, without Python. The root Makefile calls these.
#   check: short and seeded, with any compiler.    fuzz: SECONDS per target, with clang's libFuzzer.
OUT ?= ../../build/sanitize
SECONDS ?= 600
MADE_UP = cells stream vocabulary
STORED = loader decoder c
TARGETS = $(MADE_UP) $(STORED)
export MOTIONPIECE_FUZZ_FILES = ../../tests/formats
# Where nlohmann/json is not installed, the root Makefile unpacks it.
JSON = -idirafter ../../build/json/usr/include
FLAGS = -std=c++17 -O1 -g1 -I.. -I../c/include $(JSON) -ffp-contract=off -pthread \
	-D_GLIBCXX_ASSERTIONS -Wall -Wextra -Wshadow -Werror
MEMORY = -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
CORE = $(wildcard ../codec/*.cpp ../train/*.cpp ../quantize/*.cpp ../kinds/*.cpp ../*_basis/*.cpp)
TARGET_SOURCES = $(wildcard ../c/*.cpp) targets.cpp
SOURCES = $(CORE) $(TARGET_SOURCES) $(wildcard ../*/*.h *.cpp)

# One translation unit builds several times faster than a dozen.
hash := \#
build = mkdir -p $(OUT) && printf '$(hash)include "%s"\n' $(CORE) $(2) | $(1) $(FLAGS) -I. -x c++ - -o $@

.PHONY: check fuzz
check: $(OUT)/random $(OUT)/threads
	for target in $(MADE_UP); do MOTIONPIECE_FUZZ=$$target $(OUT)/random 3000 || exit; done
	for target in $(STORED); do MOTIONPIECE_FUZZ=$$target $(OUT)/random 300 || exit; done
	$(OUT)/threads

fuzz: $(TARGETS:%=fuzz-%)
fuzz-%: $(OUT)/libfuzzer
	mkdir -p $(OUT)/$*
	MOTIONPIECE_FUZZ=$* $< -max_total_time=$(SECONDS) -max_len=1024 -len_control=0 -verbosity=0 -print_funcs=0 \
		-timeout=60 -print_final_stats=1 -artifact_prefix=$(OUT)/$*- $(OUT)/$*

$(OUT)/random: $(SOURCES)
	$(call build,$(CXX) $(MEMORY),$(TARGET_SOURCES) random_main.cpp)
$(OUT)/threads: $(SOURCES)
	$(call build,$(CXX) -fsanitize=thread,threads.cpp)
$(OUT)/libfuzzer: $(SOURCES)
	$(call build,clang++ $(MEMORY) -fsanitize=fuzzer,$(TARGET_SOURCES))
