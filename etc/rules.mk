# Installing and packaging. See docs/installing.md.
LIBDIR ?= $(PREFIX)/lib
MAINTAINER ?= colld maintainers <colld@packages.invalid>

# The dynamic linker searches these prefixes. Under any other, programs need a run path.
SYSTEM_PREFIX = $(filter /usr /usr/local,$(PREFIX:/=))
RPATH = $(if $(SYSTEM_PREFIX),, -Wl$(comma)-rpath$(comma)$${libdir})
comma := ,
SHARE = $(DESTDIR)$(PREFIX)/share
COMPLETIONS = $(SHARE)/bash-completion/completions

# Text as the replacement of sed's s|||, inside single quotes.
literal = $(subst ','\'',$(subst |,\|,$(subst &,\&,$(subst \,\\,$(1)))))

# Installs the template etc/install/$(1).in into the directory $(2).
fill = sed -e 's|@PREFIX@|$(call literal,$(PREFIX))|; s|@LIBDIR@|$(call literal,$(LIBDIR))|' \
	-e 's|@VERSION@|$(VERSION)|; s|@SONAME@|$(SONAME)|; s|@RPATH@|$(RPATH)|' \
	-e "s|@LIB_TO_INCLUDE@|$$(realpath -ms --relative-to='$(LIBDIR)' '$(PREFIX)/include')|" \
	etc/install/$(1).in | install -D -m 644 /dev/stdin '$(DESTDIR)$(2)/$(1)'

.PHONY: install install-library install-programs install-manual deb
install: install-library install-programs install-manual

install-library: $(BUILD)/lib/libcoll.a $(BUILD)/lib/$(SONAME)
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/include' libcoll/include/coll.h
	install -D -m 644 -t '$(DESTDIR)$(LIBDIR)' $(BUILD)/lib/libcoll.a
	install -m 644 $(BUILD)/lib/$(SONAME) '$(DESTDIR)$(LIBDIR)/libcoll.so.$(VERSION)'
	ln -sf libcoll.so.$(VERSION) '$(DESTDIR)$(LIBDIR)/$(SONAME)'
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libcoll.so'
	@$(call fill,coll.pc,$(LIBDIR)/pkgconfig)
	@$(call fill,coll-config.cmake,$(LIBDIR)/cmake/coll)
	@$(call fill,coll-config-version.cmake,$(LIBDIR)/cmake/coll)
	$(if $(DESTDIR),,$(if $(SYSTEM_PREFIX),[ "$$(id -u)" != 0 ] || /sbin/ldconfig))

install-programs: $(PROGRAMS)
	install -D -m 755 -t '$(DESTDIR)$(PREFIX)/bin' $(PROGRAMS)
	@$(call fill,colld.service,$(PREFIX)/lib/systemd/system)
	install -D -m 644 etc/install/colld.sysusers '$(DESTDIR)$(PREFIX)/lib/sysusers.d/colld.conf'
	install -D -m 644 etc/install/completion.sh '$(COMPLETIONS)/colld'
	for name in collctl collrun collbench coll-offload; do ln -sf colld '$(COMPLETIONS)'/$$name; done

install-manual: $(PROGRAMS) $(BUILD)/bin/coll-offload
	etc/install/write-manual $(BUILD)/bin '$(SHARE)/man' $(VERSION)
	install -D -m 644 -t '$(SHARE)/doc/colld/examples' etc/fabric.conf etc/examples/*.conf \
		libcoll/examples/*.c

# debhelper wants a debian/ at the top of a tree, so it gets a tree of its own.
DEB = $(BUILD)/deb
deb: $(AFTER_DEPS)
	@$(SUBMAKE) $(PROGRAMS) $(BUILD)/lib/libcoll.a $(BUILD)/lib/$(SONAME) mpi
	rm -rf $(DEB) && mkdir -p $(DEB)/tree && cp -r etc/debian $(DEB)/tree/
	sed -i 's|@MAINTAINER@|$(call literal,$(MAINTAINER))|; s|@VERSION@|$(VERSION)|' \
		$(DEB)/tree/debian/c*
	sed -i "s|@DATE@|$$(date -R $${SOURCE_DATE_EPOCH:+-d @$$SOURCE_DATE_EPOCH})|" \
		$(DEB)/tree/debian/changelog
	$(SUBMAKE) install PREFIX=/usr LIBDIR=/usr/lib/$$(dpkg-architecture -qDEB_HOST_MULTIARCH) \
		DESTDIR=$(abspath $(DEB))/tree/installed
	cd $(DEB)/tree && MAKEFLAGS=-s DEB_RULES_REQUIRES_ROOT=no debian/rules binary
