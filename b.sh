#!/bin/bash
# usage: b.sh regex [VAR=val ...]
f=$1; shift
echo -n "$* : "; env CRITERION_HOME=/tmp/crit$RANDOM "$@" $(dirname $0)/bench --bench --warm-up-time ${W:-0.05} --measurement-time ${M:-0.15} "$f" 2>&1 | tr '\n' ' ' | LC_ALL=C grep -aoP '(\S+/\S+\s+time:\s+\[\S+ \S+ \S+ \S+|panicked.{200})' | awk '/panicked/{print;next}{sub("/ndfuse","",$1); printf "%s=%.4g%s ", $1,$5,$6}'; echo
