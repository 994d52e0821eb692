# An adapter is built for each MPI that is present: Debian's mpicc.NAME, or else the mpicc on PATH.
# MPICC=/path/to/mpicc puts another MPI in the place of its family's.

mpi_family = $(shell printf '\043include <mpi.h>\n' | $(call mpi_wrapper,$(1)) -E -dM -x c - 2>/dev/null | \
	sed -n 's/^.define OPEN_MPI .*/openmpi/p; s/^.define MPICH_VERSION .*/mpich/p')
mpi_wrapper = OMPI_CC='$(CC)' MPICH_CC='$(CC)' $(1)
mpi_debian = $(if $(wildcard /usr/include/*/$(1)/mpi.h),$(shell command -v mpicc.$(1)))

GFORTRAN ?= gfortran
MPICC_openmpi := $(call mpi_debian,openmpi)
MPICC_mpich := $(call mpi_debian,mpich)
MPICC_OTHER := $(or $(MPICC),$(if $(MPICC_openmpi)$(MPICC_mpich),,$(shell command -v mpicc)))
ifneq ($(MPICC_OTHER),)
MPI_OTHER := $(call mpi_family,$(MPICC_OTHER))
$(if $(MPICC),$(if $(MPI_OTHER),,$(error $(MPICC) is not a working mpicc of Open MPI or MPICH)))
MPICC_$(MPI_OTHER) := $(MPICC_OTHER)
endif

MPIS := $(foreach mpi,openmpi mpich,$(if $(MPICC_$(mpi)),$(mpi)))
ADAPTERS := $(MPIS:%=$(BUILD)/lib/libcoll-%.so)
MPI_BENCHES := mpi-overhead neighbours
MPI_TEST_PROGRAMS := $(notdir $(basename $(wildcard tests/mpi/*.c tests/mpi/*.cc))) \
	fortran-mpif fortran-mpi fortran-mpi_f08

# mpicc only compiles the adapter. It links to no MPI, and -z defs proves that it needs none.
define mpi_rules
$(BUILD)/obj/$(1)/%.o: %.c
	@mkdir -p $$(@D)
	$(call mpi_wrapper,$(MPICC_$(1))) $$(ALL_CFLAGS) -c $$< -o $$@

$(BUILD)/lib/libcoll-$(1).so: $(patsubst %.c,$(BUILD)/obj/$(1)/%.o,$(wildcard libcoll/mpi/*.c)) \
		$(addprefix $(BUILD)/obj/libcoll/core/,profile.o table.o error.o seconds.o) \
		$(BUILD)/lib/$(SONAME) libcoll/mpi/exports.map
	$$(CC) $$(CFLAGS) $$(LDFLAGS) -shared $$(filter-out %.map,$$^) -pthread -ldl -o $$@ \
		-Wl,-z,defs,-rpath,'$$$$ORIGIN',--version-script=libcoll/mpi/exports.map

$(MPI_BENCHES:%=$(BUILD)/bench/%-$(1)): $(BUILD)/bench/%-$(1): $(BUILD)/obj/$(1)/bench/%/main.o \
		$(BUILD)/lib/$(SONAME)
	@mkdir -p $$(@D)
	$(call mpi_wrapper,$(MPICC_$(1))) $$(LDFLAGS) $$^ -Wl,-rpath,'$$$$ORIGIN/../lib' -o $$@

$(BUILD)/tests/$(1)/%: $(BUILD)/obj/$(1)/tests/mpi/%.o
	@mkdir -p $$(@D)
	$(call mpi_wrapper,$(MPICC_$(1))) $$(LDFLAGS) $$< -pthread -o $$@

$(BUILD)/tests/$(1)/%: tests/mpi/%.cc
	@mkdir -p $$(@D)
	OMPI_CXX=$$(CXX) MPICH_CXX=$$(CXX) $(call mpi_sibling,$(1),mpicxx) -DOMPI_SKIP_MPICXX \
		-std=c++23 -Wall -Wextra -Werror $$(LDFLAGS) $$< -o $$@

# mpif.h declares no interfaces, so gfortran would hold each call to the first one's argument types.
$(BUILD)/tests/$(1)/fortran-%: tests/mpi/fortran.F90
	@mkdir -p $$(@D)
	OMPI_FC=$(GFORTRAN) MPICH_FC=$(GFORTRAN) $(call mpi_sibling,$(1),mpifort) -DWITH_$$* \
		-fallow-argument-mismatch -w $$(LDFLAGS) $$< -o $$@
endef

mpi_sibling = $(dir $(shell command -v $(MPICC_$(1))))$(subst mpicc,$(2),$(notdir $(MPICC_$(1))))
$(foreach mpi,$(MPIS),$(eval $(call mpi_rules,$(mpi))))

$(BUILD)/bin/coll-offload: $(call objects,libcoll/mpi/offload/*.c)
	$(call link)

.PHONY: mpi mpi-test-programs install-mpi
mpi: $(BUILD)/bin/coll-offload $(ADAPTERS)
all: mpi $(foreach mpi,$(MPIS),$(MPI_BENCHES:%=$(BUILD)/bench/%-$(mpi)))
mpi-test-programs: $(foreach mpi,$(MPIS),$(MPI_TEST_PROGRAMS:%=$(BUILD)/tests/$(mpi)/%))
test-programs: mpi-test-programs

install: install-mpi
# Where the dynamic linker does not search, the adapters look for libcoll beside themselves.
install-mpi: mpi install-library
	install -D -m 755 -t '$(DESTDIR)$(PREFIX)/bin' $(BUILD)/bin/coll-offload
	$(if $(ADAPTERS),install -D -m 644 -t '$(DESTDIR)$(PREFIX)/lib' $(ADAPTERS))
	$(if $(ADAPTERS),$(if $(SYSTEM_PREFIX),,[ -e '$(DESTDIR)$(PREFIX)/lib/$(SONAME)' ] || ln -sf \
		"$$(realpath -ms --relative-to='$(PREFIX)/lib' '$(LIBDIR)')/$(SONAME)" '$(DESTDIR)$(PREFIX)/lib'))
