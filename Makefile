# make deps demo     install what is missing, build, and run a checked allreduce
# make deps test     the same, then every test
# make lint          formatters, linters and type checks
# make install       honours PREFIX and DESTDIR
# make deps deb      Debian packages, in build/deb

BUILD ?= build
PREFIX ?= /usr/local
PYTHON ?= /usr/bin/python3
CFLAGS ?= -O2 -g
VERSION := $(shell sed -n 's/.*define COLL_VERSION "\(.*\)"/\1/p' libcoll/include/coll.h)
SONAME := libcoll.so.0

# Clang lints, and builds for the fuzzers, ThreadSanitizer and other processors.
LLVM := 22
COMPILER := $(shell $(CC) -E -P etc/compiler.h 2>/dev/null | tr -d '[:space:]')
UNFIT = $(error '$(CC)' is not GCC 16 or later; install that, and name it as in: make CC=gcc-16)

LANGUAGE := -std=c23 -D_GNU_SOURCE -I. -Ilibcoll/include
# Structures go to peers and ranks as they are, so an initialiser must clear all their bytes, as
# Clang's does. On x86, GCC clears and copies them with a string instruction that is slow to start.
FLAGS_gcc := -fzero-init-padding-bits=all \
	$(if $(filter x86_64-%,$(shell $(CC) -dumpmachine 2>/dev/null)),-mstringop-strategy=libcall)
# GCC allows a short initialiser, and so the code has them.
FLAGS_clang := -Wno-missing-field-initializers
# Plans and reductions must give the same bits on every node, so nothing is fused.
ALL_CFLAGS = $(LANGUAGE) -Wall -Wextra -Werror -fPIC -fno-semantic-interposition \
	-ffp-contract=off $(FLAGS_$(or $(COMPILER),$(UNFIT))) -MMD -MP $(CFLAGS)
DAEMON_LIBS := -Wl,--as-needed -levent_core -levent_extra -lconfig -lsodium -ljansson -lrdmacm -libverbs -lm -pthread

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))
LIBRARY := $(call objects,libcoll/core/*.c libcoll/client/*.c)
DAEMON := $(filter-out %/main.o,$(call objects,libcoll/core/*.c daemon/*/*.c daemon/*/*/*.c))
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
TEST_PROGRAMS := $(patsubst tests/programs/%.c,$(BUILD)/tests/%,$(wildcard tests/programs/*.c))
EXAMPLES := $(patsubst libcoll/examples/%.c,$(BUILD)/examples/%,$(wildcard libcoll/examples/*.c))
PROGRAMS := $(addprefix $(BUILD)/bin/,colld collctl collrun collbench)

.PHONY: all deps demo test test-programs lint format clean
.SECONDARY:
all: $(PROGRAMS) $(BUILD)/lib/libcoll.so $(BUILD)/lib/libcoll.a $(EXAMPLES)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -c $< -o $@

define archive
	@mkdir -p $(@D)
	rm -f $@ && $(AR) rcs $@ $^
endef

define link
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(1) -o $@
endef

# One object in which only coll_* is global, so that no internal name clashes with a program's.
$(BUILD)/obj/libcoll.o: $(LIBRARY)
	$(CC) -r $^ -o $@ && objcopy --wildcard --keep-global-symbol='coll_*' $@

$(BUILD)/lib/libcoll.a: $(BUILD)/obj/libcoll.o
	$(archive)

$(BUILD)/lib/$(SONAME): $(BUILD)/obj/libcoll.o
	$(call link,-shared -Xlinker -soname=$(SONAME) -Xlinker -z -Xlinker nodelete)

$(BUILD)/lib/libcoll.so: $(BUILD)/lib/$(SONAME)
	ln -sf $(SONAME) $@

$(BUILD)/obj/daemon.a: $(DAEMON)
	$(archive)

$(BUILD)/obj/unit.a: $(filter-out $(BUILD)/obj/tests/unit/test_%,$(call objects,tests/unit/*.c))
	$(archive)

$(BUILD)/obj/unit.a: $(call objects,libcoll/client/launcher.c libcoll/client/ancestor.c admin/simulate/*.c)

$(BUILD)/bin/colld: $(BUILD)/obj/daemon/serve/main.o $(BUILD)/obj/daemon.a
	$(call link,$(DAEMON_LIBS))

$(BUILD)/bin/collctl: $(call objects,admin/collctl/*.c admin/import/*.c admin/simulate/*.c) $(BUILD)/obj/daemon.a
	$(call link,$(DAEMON_LIBS))

$(BUILD)/bin/collrun: $(call objects,admin/collrun/*.c) $(BUILD)/obj/daemon.a
	$(call link,$(DAEMON_LIBS) -lelf)

$(BUILD)/bin/collbench: $(call objects,bench/collbench/*.c) $(BUILD)/lib/libcoll.a \
		$(BUILD)/obj/daemon.a
	$(call link,$(DAEMON_LIBS))

$(BUILD)/examples/%: $(BUILD)/obj/libcoll/examples/%.o $(BUILD)/lib/libcoll.a
	$(call link,-lm)

$(UNIT_TESTS): $(BUILD)/tests/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/obj/unit.a \
		$(BUILD)/obj/daemon.a
	$(call link,$(DAEMON_LIBS) -lcmocka)

$(TEST_PROGRAMS): $(BUILD)/tests/%: $(BUILD)/obj/tests/programs/%.o \
		$(call objects,tests/programs/support/*.c) $(BUILD)/lib/libcoll.a
	$(call link,-lm -pthread)

# Parts with build rules of their own.
include $(wildcard libcoll/*/rules.mk bench/rules.mk etc/rules.mk tests/rules.mk)

deps:
	etc/install-deps build $(filter deb,$(MAKECMDGOALS)) \
		$(if $(filter test lint,$(MAKECMDGOALS)),deb test)

# What follows 'deps' runs in a second make, which sees the packages that it installed.
AFTER_DEPS := $(filter deps,$(MAKECMDGOALS))
SUBMAKE = $(MAKE) --no-print-directory -s $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

demo: $(AFTER_DEPS)
	@$(SUBMAKE) all
	$(BUILD)/bin/collctl tree --topology torus:4x4
	$(BUILD)/bin/collrun -n 16 --topology torus:4x4 --transport tcp \
		$(BUILD)/bin/collbench allreduce -b 8 -e 2M -f 8

# Most tests mostly wait, so several files run at once. TEST_JOBS=0 runs one at a time.
TEST_JOBS ?= 3
SIDE_BY_SIDE = --numprocesses $(TEST_JOBS) --dist $(if $(filter 0,$(TEST_JOBS)),no,loadfile)

test-programs: all $(UNIT_TESTS) $(TEST_PROGRAMS)

test: $(AFTER_DEPS)
	@$(SUBMAKE) test-programs
	BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest tests $(SIDE_BY_SIDE) $(PYTEST_FLAGS)

lint: $(AFTER_DEPS)
	LANGUAGE='$(LANGUAGE)' LLVM=$(LLVM) PYTHON=$(PYTHON) .ci/lint

format:
	git ls-files '*.c' '*.h' | xargs clang-format-$(LLVM) -i

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
