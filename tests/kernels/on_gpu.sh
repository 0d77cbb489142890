#!/bin/sh
# Runs every family's cases on a real GPU, or skips. RUNNER may name a wrapper, such as
# "compute-sanitizer --error-exitcode 1 --target-processes all".
for cases in "${BUILD_DIR:-.}"/tests/*/*_cases_test; do
    $RUNNER "$cases" cuda:0 || exit
done
