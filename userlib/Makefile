# SPDX-License-Identifier: MIT
# Leaves bin/, lib/ and include/ under BUILD, as they would be installed.
# Needs no kernel headers but ../uapi, and needs libmnl.
#
# Includes run one way: tool/ and preload/ use common/, and all may use include/.
# Neither of the two uses the other, and lib/ uses none of the three.

VERSION := $(file <../VERSION)
SONAME := libibs.so.1
BUILD := ../build
CFLAGS ?= -O2 -g
override CFLAGS += -Wall -Wextra -Wno-unused-parameter -D_GNU_SOURCE -pthread -Iinclude -I../uapi \
	-DVERSION='"$(VERSION)"'

objects = $(patsubst %.c,$(BUILD)/userlib/%.o,$(wildcard $(1)/*.c $(1)/*/*.c))
headers := $(wildcard */*.h */*/*.h ../uapi/linux/*.h) ../VERSION
static := $(BUILD)/lib/libibs.a
preload := $(BUILD)/lib/ibs/libibs-preload.so

ifneq ($(shell $(CC) $(CPPFLAGS) -E -include libmnl/libmnl.h - </dev/null >/dev/null 2>&1 || echo missing),)
$(error libmnl's header is missing. On Debian: apt install libmnl-dev)
endif

.PHONY: all
all: $(BUILD)/bin/ibs $(preload) $(BUILD)/lib/libibs.so $(BUILD)/lib/pkgconfig/libibs.pc \
	$(BUILD)/include/libibs.h $(patsubst ../uapi/%,$(BUILD)/include/%,$(wildcard ../uapi/linux/*.h)) \
	$(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))

$(BUILD)/userlib/%.o: %.c $(headers)
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -fPIC -c $< -o $@

$(static): $(call objects,lib)
	@mkdir -p $(@D)
	$(RM) $@
	$(AR) rcs $@ $^

$(BUILD)/lib/$(SONAME): $(call objects,lib) lib/libibs.map
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME),--no-undefined \
		-Wl,--version-script,lib/libibs.map $(filter %.o,$^) -lmnl -o $@

$(BUILD)/lib/libibs.so: $(BUILD)/lib/$(SONAME)
	ln -sf $(SONAME) $@

$(BUILD)/lib/pkgconfig/libibs.pc: lib/libibs.pc.in Makefile ../VERSION
	@mkdir -p $(@D)
	sed -e 's|@VERSION@|$(VERSION)|; s|@PREFIX@|$${pcfiledir}/../..|' \
		-e 's|@LIBDIR@|$${prefix}/lib|; s|@INCLUDEDIR@|$${prefix}/include|' $< >$@

$(BUILD)/include/libibs.h: include/libibs.h
	install -D -m 644 $< $@

$(BUILD)/include/linux/%.h: ../uapi/linux/%.h
	install -D -m 644 $< $@

$(call objects,preload) $(call objects,common): override CFLAGS += -fvisibility=hidden
$(preload): $(call objects,preload) $(call objects,common)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,--no-undefined $^ -o $@

$(BUILD)/bin/ibs: $(call objects,tool) $(call objects,common) $(static)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -lmnl -o $@

$(BUILD)/examples/%: examples/%.c $(static) $(headers)
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) $< $(static) -o $@
