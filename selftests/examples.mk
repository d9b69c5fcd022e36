# SPDX-License-Identifier: GPL-2.0
# The examples in the README, docs/ and the man pages, for scripts/documented.py.

documents := ../README.md $(wildcard ../docs/*.md ../userlib/man/*.[1-8])
documented := $(BUILD)/selftests/examples

# With a reader's flags, not the suites'. C without a main() is only compiled.
$(documented)/built: examples.mk lib/documents.py $(documents) $(headers) $(BUILD)/lib/libibs.so
	$(RM) -r $(@D)
	mkdir -p $(@D)
	lib/documents.py $(@D)
	for source in $(@D)/*.c; do \
		if grep -q 'int main(' $$source; then output="-o $${source%.c} $(libibs)"; \
		else output=-fsyntax-only; fi; \
		$(CC) -O2 -Wall -Werror -I$(BUILD)/include $$source $$output || exit; \
	done
	touch $@

.PHONY: examples
examples: $(documented)/built
