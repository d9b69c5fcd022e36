# SPDX-License-Identifier: MIT
# Needs no kernel headers but ../uapi.

BUILD := ../build
CFLAGS ?= -O2 -g
override CFLAGS += -Wall -Wextra -I../uapi

.PHONY: all
all: $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))

$(BUILD)/examples/%: examples/%.c ../uapi/linux/ibs.h
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $< -o $@
