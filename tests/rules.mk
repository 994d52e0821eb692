# Builds with sanitizers, each in a directory of its own. See docs/security.md.
FUZZ_SECONDS ?= 600
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/fuzz/%,$(wildcard tests/fuzz/*.c))
ASAN = $(SUBMAKE) BUILD=$(BUILD)/asan CC=clang COVERAGE=-fsanitize=fuzzer-no-link \
	CFLAGS='-O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all'

.PHONY: fuzz fuzzers
fuzz: $(AFTER_DEPS)
	@$(ASAN) fuzzers
	$(PYTHON) tests/fuzz/run $(BUILD)/asan $(FUZZ_SECONDS) $(FUZZ_TARGETS)

fuzzers: $(FUZZERS)

# Arithmetic has no branches worth finding, and counting them would take most of the time.
ALL_CFLAGS += $(if $(findstring /kernel_,$@),,$(COVERAGE))

$(BUILD)/obj/fuzz.a: $(call objects,tests/fuzz/support/*.c libcoll/client/launcher.c \
		libcoll/client/ancestor.c)
	$(archive)

# See tests/fuzz/support/system.h and world.h.
SYSTEM_CALLS := clock_gettime socket bind connect listen accept4 getgrnam pool_take pool_give
$(BUILD)/fuzz/parsers: WRAPPED := getgrnam
$(BUILD)/fuzz/handshake: WRAPPED := $(SYSTEM_CALLS)
$(BUILD)/fuzz/frames $(BUILD)/fuzz/clients: WRAPPED := $(SYSTEM_CALLS) peers_send

$(FUZZERS): $(BUILD)/fuzz/%: $(BUILD)/obj/tests/fuzz/%.o $(BUILD)/obj/fuzz.a $(BUILD)/obj/daemon.a
	$(call link,$(DAEMON_LIBS) -fsanitize=fuzzer $(addprefix -Xlinker --wrap=,$(WRAPPED)))

$(BUILD)/tests/rogue: $(call objects,libcoll/core/arena.c libcoll/core/protocol.c)
