# SPDX-License-Identifier: GPL-2.0
# The programs that run in a guest. The top-level Makefile calls this one.

BUILD := ../build
CFLAGS ?= -O2 -g
override CFLAGS += -Wall -Wextra -Wno-unused-parameter -Werror -D_GNU_SOURCE -I../uapi \
	-I../userlib/include

directories := stream ibs rdma upgrade control failure debug stock rigged strict counted userland long
suites := $(patsubst %.c,$(BUILD)/selftests/%,$(notdir $(wildcard $(directories:=/*.c))))
suites32 := $(BUILD)/selftests/queues32 $(BUILD)/selftests/refusals32
helpers := $(patsubst hosts/%.c,$(BUILD)/selftests/%,$(wildcard hosts/*.c))
library := $(patsubst lib/%.c,$(BUILD)/selftests/lib/%.o,$(wildcard lib/*.c))
basics := lib/check.c lib/net.c lib/pattern.c lib/process.c
headers := $(wildcard lib/*.h ../uapi/linux/*.h ../userlib/include/*.h)
# The kselftest harness comes from the kernel source that the debug kernel is built from.
tools = $(shell harness/kernel.sh source)/tree/tools
kselftest = $(tools)/testing/selftests
libibs := -L$(BUILD)/lib -Wl,-rpath,$(abspath $(BUILD)/lib) -libs

vpath %.c $(directories) hosts

.PHONY: suites bench
suites: $(suites) $(suites32) $(BUILD)/selftests/first_read $(BUILD)/selftests/fuzz_wire \
	$(BUILD)/selftests/tagged_tsan $(BUILD)/selftests/sanitized $(helpers) examples \
	$(BUILD)/python/built
bench: $(addprefix $(BUILD)/bench/,stream_bench library_bench connect_bench failover_bench \
	blocks_bench smc_setup smc_preload.so) $(BUILD)/python/built

$(BUILD)/selftests/lib/%.o: lib/%.c $(headers)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -c $< -o $@

$(BUILD)/selftests/libtest.a: $(library)
	$(AR) rcs $@ $^

$(suites) $(helpers): $(BUILD)/selftests/%: %.c $(BUILD)/selftests/libtest.a $(headers)
	$(CC) $(CFLAGS) -Ilib -isystem $(kselftest) $< $(BUILD)/selftests/libtest.a -o $@ \
		-pthread -Wl,--as-needed -luring -lrdmacm -libverbs -libumad -lmnl $(libibs)

$(suites32): $(BUILD)/selftests/%32: %.c $(basics) lib/one_sided.c \
		$(filter-out ../userlib/lib/netlink%,$(wildcard ../userlib/lib/*.c)) $(headers)
	@mkdir -p $(@D)
	$(CC) -m32 $(CFLAGS) -Ilib -isystem $(kselftest) $(filter %.c,$^) -o $@ -pthread

$(BUILD)/selftests/tagged_tsan: userland/tagged.c $(basics) \
		$(wildcard ../userlib/lib/tagged/* ../userlib/lib/*.h) \
		$(addprefix ../userlib/lib/,background.c calls.c name.c) $(headers)
	@mkdir -p $(@D)
	$(CC) -fsanitize=thread $(CFLAGS) -Ilib -isystem $(kselftest) $(filter %.c,$^) -o $@ -pthread

$(BUILD)/selftests/sanitized:
	@mkdir -p $(@D)
	echo 'int main(void) { return puts("started") < 0; }' | \
		$(CC) -fsanitize=address -include stdio.h -x c - -o $@

# The Python package, from a copy, since pip builds in the tree that it is given.
$(BUILD)/python/built: $(wildcard ../userlib/python/*.* ../userlib/python/ibs/*.*) \
		$(BUILD)/lib/libibs.a
	$(RM) -r $(@D) $(@D)-source
	mkdir -p $(@D)-source
	cp -r ../VERSION ../uapi ../userlib $(@D)-source
	env -u MAKEFLAGS -u CFLAGS /usr/bin/python3 -m pip install --quiet --no-index --no-deps \
		--no-build-isolation --root-user-action ignore --target $(@D) $(@D)-source/userlib/python
	touch $@

include examples.mk

# The guide's example, as C++, built as a user would.
$(BUILD)/selftests/first_read: $(documented)/built lib/first_read.cc $(BUILD)/lib/libibs.so
	cat $(documented)/library.md-1.c lib/first_read.cc | \
		$(CXX) -Wall -Werror -x c++ - -o $@ -Wl,-rpath,$(abspath $(BUILD)/lib) \
		$$(PKG_CONFIG_PATH=$(BUILD)/lib/pkgconfig pkgconf --cflags --libs libibs)

# The module's own decoder, over the kernel's headers for user space.
$(BUILD)/selftests/fuzz_wire: fuzz/wire.c ../kmod/base/wire.c ../kmod/base/credit.c \
		$(wildcard ../kmod/base/*.h)
	@mkdir -p $(@D)
	clang -std=gnu2x -O1 -g -Wall -Werror -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
		-include fuzz/kernel.h -I../uapi -iquote ../kmod -isystem $(tools)/include $(filter %.c,$^) -o $@

$(BUILD)/bench/%: bench/%.c bench/meter.h $(headers)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $< -o $@ -Wl,--as-needed -luring -lrdmacm -lmnl $(libibs)

$(BUILD)/bench/%.so: bench/%.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -shared -fPIC $< -o $@
