#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Prints a directory with Debian's Redis, nginx and PostgreSQL servers in it.
# They are unpacked, because installing them would start them on this machine.
set -euo pipefail
# shellcheck source=selftests/harness/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=selftests/harness/cache.sh
. "$HARNESS/cache.sh"

cached servers with_current_lists unpack . redis-server redis-tools nginx postgresql-15
