# SPDX-License-Identifier: GPL-2.0
# The programs that run in a guest. The top-level Makefile calls this one.

BUILD := ../build
CFLAGS ?= -O2 -g
override CFLAGS += -Wall -Wextra -Wno-unused-parameter -Werror -D_GNU_SOURCE -I../uapi

suites := $(patsubst %.c,$(BUILD)/selftests/%,$(notdir $(wildcard stream/*.c ibs/*.c long/*.c)))
library := $(patsubst lib/%.c,$(BUILD)/selftests/lib/%.o,$(wildcard lib/*.c))
headers := $(wildcard lib/*.h ../uapi/linux/*.h)
# The kselftest harness comes from the kernel source that the debug kernel is built from.
kselftest = $(shell harness/kernel.sh source)/tree/tools/testing/selftests

vpath %.c stream ibs long

.PHONY: suites bench
suites: $(suites)
bench: $(patsubst %.c,$(BUILD)/%,$(wildcard bench/*.c))

$(BUILD)/selftests/lib/%.o: lib/%.c $(headers)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -c $< -o $@

$(BUILD)/selftests/libtest.a: $(library)
	$(AR) rcs $@ $^

$(suites): $(BUILD)/selftests/%: %.c $(BUILD)/selftests/libtest.a $(headers)
	$(CC) $(CFLAGS) -Ilib -isystem $(kselftest) $< $(BUILD)/selftests/libtest.a -o $@ \
		-pthread -Wl,--as-needed -luring -lrdmacm -libverbs

$(BUILD)/bench/%: bench/%.c $(headers)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $< -o $@ -Wl,--as-needed -lrdmacm -lmnl
