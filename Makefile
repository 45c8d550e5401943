PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The benchmarks take real recordings; docs/benchmarks.md says which.
AUDIO ?= ../shared/audio
TOOLS ?= ../shared/tools
SCRATCH ?= build/benchmarks
WHEELS ?= build/wheels
SOURCES ?= build/trainers
GPU_PYTHON ?= 3.12
FUZZ_SECONDS ?= 120

.PHONY: install demo test lint test-heavy test-sovits test-trainers test-windows test-slurm fuzz gpu gpu-wheels benchmarks

install: $(VENV)/.installed

$(VENV)/.installed: setup.cfg
	$(PYTHON) install.py --venv $(VENV)
	touch $@

$(VENV)/.dev: setup.cfg
	$(PYTHON) install.py --venv $(VENV) --dev
	touch $@ $(VENV)/.installed

demo: install
	$(BIN)/vcprep demo

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes oxlint@1.99.0 --deny-warnings --import-plugin -D import/no-cycle vcprep
	npx --yes --package typescript@7.1.2 tsc

test: lint
	$(BIN)/pytest -q -n 2 --dist loadfile

# The real encoder, and any trainers whose places are in the environment: see docs/development.md.
test-heavy: $(VENV)/.dev
	$(BIN)/pytest -q -m heavy

.venv-sovits/.ready:
	$(PYTHON) install.py --venv .venv-sovits
	.venv-sovits/bin/pip install --no-deps torchaudio==2.8.0 torchcrepe so-vits-svc-fork==4.2.30
	# PyPI's torchaudio is built for CUDA, and training needs none of its compiled parts.
	rm -f .venv-sovits/lib/*/site-packages/torchaudio/lib/*.so
	.venv-sovits/bin/pip install "numpy<2.3" "setuptools<81" cm-time lightning matplotlib pebble praat-parselmouth \
		pyworld requests resampy rich tensorboard tqdm-joblib
	touch $@

test-sovits: $(VENV)/.dev .venv-sovits/.ready
	VCPREP_TEST_SOVITS=$(CURDIR)/.venv-sovits $(BIN)/pytest -q -m heavy -k sovits

# From `vcprep install` to a pack that the real trainer loads. SOURCES holds checkouts called applio and rvc, at the
# commits in their recipes; a trainer without one is skipped.
test-trainers: $(VENV)/.dev
	VCPREP_TEST_SOURCES=$(abspath $(SOURCES)) $(BIN)/pytest -q -m heavy tests/trainers/test_whole_loop.py

# Windows' own Python and wheels, under Wine.
test-windows: $(VENV)/.dev
	bash tests/platforms/wine.sh $(VENV)

# A one-node Slurm on loopback.
test-slurm: $(VENV)/.dev
	bash tests/platforms/slurm.sh $(VENV)

# What it finds is left in build/fuzz, and belongs in tests/fuzz/test_parsers.py.
fuzz: $(VENV)/.dev
	test -d build/fuzz/lib || $(BIN)/pip install -q --target build/fuzz/lib atheris
	for parser in read_headers read_table; do \
		PYTHONPATH=build/fuzz/lib $(BIN)/python tests/fuzz/fuzz.py $$parser build/fuzz/$$parser -timeout=5 \
			-max_total_time=$(FUZZ_SECONDS) -artifact_prefix=build/fuzz/ || exit 1; \
	done

# A Python that has torch is used as it is; otherwise, the development environment.
HAS_TORCH = $(PYTHON) -c "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))"

gpu:
	if $(HAS_TORCH); then \
		$(PYTHON) benchmarks/borrow_torch.py build/gpu-env $(WHEELS) && build/gpu-env/bin/python benchmarks/gpu.py $(SCRATCH); \
	else \
		$(MAKE) $(VENV)/.dev && $(BIN)/python benchmarks/gpu.py $(SCRATCH); \
	fi

# For `make gpu` on a machine that is offline: what a machine-learning image usually lacks.
DOWNLOAD = $(PYTHON) -m pip download -q -d $(WHEELS) --only-binary=:all: --python-version $(GPU_PYTHON)

gpu-wheels:
	$(DOWNLOAD) anyascii av chardet decorator msgspec platformdirs pooch pydantic pydub rapidfuzz soundfile soxr \
		send2trash starlette unicode-rbnf uvicorn
	$(DOWNLOAD) --no-deps librosa "swift-f0<0.4" tensorboardX
	rm $(WHEELS)/numpy-*

benchmarks: $(VENV)/.dev
	$(BIN)/python benchmarks/cuts.py $(AUDIO)/speech $(TOOLS) $(SCRATCH)
	$(BIN)/python benchmarks/words.py $(AUDIO) $(SCRATCH)
	$(BIN)/python benchmarks/sentences.py $(AUDIO) $(SCRATCH)
	$(BIN)/python benchmarks/transcripts.py $(AUDIO)/speech $(SCRATCH)
	$(BIN)/python benchmarks/checking.py $(AUDIO)/speech $(SCRATCH)
	$(BIN)/python benchmarks/slicing.py $(AUDIO)/speech/lj $(SCRATCH)
	$(BIN)/python benchmarks/rows.py $(AUDIO)/speech/lj $(SCRATCH)
	$(BIN)/python benchmarks/ready.py $(AUDIO)/speech/lj $(SCRATCH) $(addprefix --fork ,$(wildcard .venv-sovits))
	$(BIN)/python benchmarks/pitch.py $(AUDIO) $(SCRATCH)
	$(BIN)/python benchmarks/flags.py $(AUDIO)/speech $(SCRATCH)
	$(BIN)/python benchmarks/hidden.py $(AUDIO) $(SCRATCH)
	$(BIN)/python benchmarks/wild.py $(AUDIO) $(TOOLS) $(SCRATCH)
	$(BIN)/python benchmarks/rooms.py flags $(AUDIO) $(TOOLS) $(SCRATCH)
	$(BIN)/python benchmarks/hearing.py $(AUDIO) $(SCRATCH) $(LIBDEEPFILTER)
	$(BIN)/python benchmarks/tuner.py $(AUDIO)/speech/lj $(SCRATCH)
	$(BIN)/python benchmarks/edits.py $(AUDIO)/speech/lj $(SCRATCH)
	$(BIN)/python benchmarks/cluster.py $(AUDIO) $(SCRATCH)
	$(BIN)/python benchmarks/scale.py $(AUDIO)/speech/lj $(SCRATCH)
