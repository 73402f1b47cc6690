#!/bin/sh
# Runs examples/intent against a local llama.cpp server: run.sh TOLLBAR.
# A small model may disagree with the tests. This fails if it gives no valid verdict.
set -eu

model=${JUDGE_MODEL:-HuggingFaceTB/SmolLM2-1.7B-Instruct}
tools=.tools/judge
weights=$tools/${model##*/}.gguf
mkdir -p $tools

PATH=$PATH:$PWD/$tools/llama/bin
if ! command -v llama-server >/dev/null; then
	command -v micromamba >/dev/null || { echo "Put llama.cpp's llama-server, or micromamba, on the PATH." >&2; exit 2; }
	micromamba create -q -y -p "$PWD/$tools/llama" -c conda-forge llama.cpp
fi

if [ ! -f "$weights" ]; then
	python3 -m venv $tools/venv
	$tools/venv/bin/pip install --quiet --disable-pip-version-check gguf huggingface_hub
	HF_HUB_CACHE=$tools/hub nice $tools/venv/bin/python bench/judge/convert.py "$model" "$weights.part"
	mv "$weights.part" "$weights"
	rm -r $tools/hub
fi

port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
nice llama-server --model "$weights" --host 127.0.0.1 --port "$port" --threads "${JUDGE_THREADS:-2}" --ctx-size 4096 --parallel 1 >$tools/server.log 2>&1 &
server=$!
trap 'kill $server 2>/dev/null' EXIT
trap 'exit 2' INT TERM
until curl --silent --fail --noproxy '*' "http://127.0.0.1:$port/health" >/dev/null; do
	kill -0 $server 2>/dev/null || { cat $tools/server.log >&2; exit 2; }
	sleep 1
done

JUDGE_URL=http://127.0.0.1:$port/v1 JUDGE_MODEL=$model "$1" test --judge examples/intent | tee $tools/report
grep -q ' 0 failed$' $tools/report && grep -q '^The judge agreed on .* of [1-9]' $tools/report && ! grep -q 'got down' $tools/report
