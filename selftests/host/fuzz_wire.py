#!/usr/bin/python3 -B
# SPDX-License-Identifier: GPL-2.0
"""libFuzzer on the wire decoder and the credit arithmetic, from an empty corpus."""

import os
import re
import subprocess
import sys
from pathlib import Path

import tap

BUILD = Path(__file__).resolve().parents[2] / "build"


@tap.test
def the_decoder_takes_any_bytes():
    runs = 30_000_000 if "IBS_LONG" in os.environ else 1_000_000
    result = subprocess.run([BUILD / "selftests/fuzz_wire", f"-runs={runs}", "-max_len=1024",
                             f"-seed={os.environ.get('IBS_SEED', 1)}", "-print_coverage=1",
                             f"-artifact_prefix={BUILD}/logs/"],
                            stderr=subprocess.PIPE, text=True)
    assert result.returncode == 0, result.stderr[-4000:]
    # A fuzzer that never got past the magic would prove nothing.
    assert re.search(r"^COVERED_FUNC: .* ibs_credit_spend ", result.stderr, re.M)


sys.exit(tap.main())
