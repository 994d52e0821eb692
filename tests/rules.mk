# Builds with sanitizers, each in a directory of its own. See docs/security.md.
FUZZ_SECONDS ?= 600
# gcc allows a short initialiser, and so the code has them.
CLANG_FLAGS := -O1 -g -Wno-missing-field-initializers
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/fuzz/%,$(wildcard tests/fuzz/*.c))
ASAN = $(SUBMAKE) BUILD=$(BUILD)/asan CC=clang COVERAGE=-fsanitize=fuzzer-no-link \
	CFLAGS='$(CLANG_FLAGS) -fno-omit-frame-pointer -fsanitize=address,undefined \
	-fno-sanitize-recover=all -D__SANITIZE_ADDRESS__'
TSAN = $(SUBMAKE) BUILD=$(BUILD)/tsan CC=clang CFLAGS='$(CLANG_FLAGS) -fsanitize=thread'
SANITIZED_TESTS ?= unit library property mismatch faults isolation
SANITIZED_PYTEST = SANITIZED=1 UBSAN_OPTIONS=print_stacktrace=1 \
	LSAN_OPTIONS=suppressions=$(abspath tests/leaks.supp):print_suppressions=0 \
	$(PYTHON) -m pytest $(PYTEST_FLAGS)

.PHONY: asan asan-programs tsan fuzz fuzzers
asan: $(AFTER_DEPS)
	@$(ASAN) asan-programs
	BUILD=$(abspath $(BUILD)/asan) $(SANITIZED_PYTEST) $(SANITIZED_TESTS:%=tests/test_%.py)

# Not the MPI adapter, which each MPI's own compiler links.
asan-programs: $(PROGRAMS) $(BUILD)/lib/libcoll.so $(EXAMPLES) $(UNIT_TESTS) $(TEST_PROGRAMS)

tsan: $(AFTER_DEPS)
	@$(TSAN) $(BUILD)/tsan/bin/collctl $(BUILD)/tsan/tests/node
	BUILD=$(abspath $(BUILD)/tsan) $(SANITIZED_PYTEST) tests/test_threads.py

fuzz: $(AFTER_DEPS)
	@$(ASAN) fuzzers
	$(PYTHON) tests/fuzz/run $(BUILD)/asan $(FUZZ_SECONDS) $(FUZZ_TARGETS)

fuzzers: $(FUZZERS)

# Arithmetic has no branches worth finding, and counting them would take most of the time.
ALL_CFLAGS += $(if $(findstring /kernel_,$@),,$(COVERAGE))

# See tests/fuzz/support/system.h and world.h.
SYSTEM_CALLS := clock_gettime socket bind connect listen accept4 getgrnam pool_take pool_give
$(BUILD)/fuzz/parsers: WRAPPED := getgrnam
$(BUILD)/fuzz/handshake: WRAPPED := $(SYSTEM_CALLS)
$(BUILD)/fuzz/frames $(BUILD)/fuzz/clients: WRAPPED := $(SYSTEM_CALLS) peers_send

$(FUZZERS): $(BUILD)/fuzz/%: $(BUILD)/obj/tests/fuzz/%.o $(call objects,admin/import/*.c) \
		$(call objects,tests/fuzz/support/*.c libcoll/client/launcher.c libcoll/client/ancestor.c) \
		$(BUILD)/obj/daemon.a
	$(call link,$(DAEMON_LIBS) -fsanitize=fuzzer $(addprefix -Xlinker --wrap=,$(WRAPPED)))

$(BUILD)/tests/rogue: $(call objects,libcoll/core/arena.c libcoll/core/protocol.c)

test-programs: $(BUILD)/tests/node
$(BUILD)/tests/node: $(call objects,tests/threads/node.c tests/programs/support/*.c) \
		$(BUILD)/lib/libcoll.a $(BUILD)/obj/daemon.a
	$(call link,$(DAEMON_LIBS) -pthread -Xlinker --wrap=mmap -Xlinker --wrap=munmap)
