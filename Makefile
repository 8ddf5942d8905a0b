PYTHON ?= python3
BIN := .venv/bin
NODE_PATH_FIRST := PATH="$(CURDIR)/.peers/node/bin:$$PATH"

.PHONY: fuzz soak bench bench-check bench-peers demo test lint peers conformance

demo:
	@$(PYTHON) -m examples.demo

test: .venv/test.done
	$(BIN)/python -m pytest -q -n 4

lint: .venv/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32

# Other people's clients and servers. The tests that need them skip until this has run.
peers: .venv/dev.done .peers/sdk1/done .peers/sdk2/done .peers/zeromcp/done .peers/npm/done

conformance: .venv/test.done .peers/npm/done
	$(NODE_PATH_FIRST) $(BIN)/python spec/conformance.py

FUZZ_SECONDS ?= 120

fuzz: .venv/fuzz.done
	for target in http sse jsonrpc uri_template; do \
		$(BIN)/python tests/fuzz/run.py $$target $(FUZZ_SECONDS) || exit 1; \
	done

soak:
	$(PYTHON) tests/soak.py

bench: bench-peers
	$(BIN)/python -m bench

bench-check: bench-peers
	$(BIN)/python -B -m bench --check

# Each subject has an environment of its own. The TypeScript server joins in where Node can be had.
bench-peers: .venv/dev.done $(patsubst %,.peers/%/done,plain orjson uvloop fast web sdk2 fastmcp zeromcp)
bench-peers: $(shell { test -e .peers/node/bin/node || command -v micromamba || \
	node -e 'process.exit(+(parseInt(process.versions.node) < 22))'; } >/dev/null 2>&1 && echo .peers/npm/done)

peers: .peers/plain/done

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/%.done: requirements/%.txt | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -qq --disable-pip-version-check -r $<
	touch $@

.venv/dev.done: .venv/test.done

.peers/%/done: requirements/peer-%.txt
	$(PYTHON) -m venv --without-pip $(@D)
	$(PYTHON) -m pip --python $(@D)/bin/python install -qq --disable-pip-version-check -r $<
	touch $@

# The conformance runner needs Node 22 or later: the machine's own, or else conda-forge's.
.peers/node/bin/node:
	if node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)'; then \
		mkdir -p $(@D) && ln -s "$$(command -v node)" $@; \
	else \
		micromamba create -q -y -p "$(CURDIR)/.peers/node" -c conda-forge 'nodejs>=22'; \
	fi

.peers/npm/done: requirements/package.json | .peers/node/bin/node
	mkdir -p $(@D)
	cp $< $(@D)
	cd $(@D) && $(NODE_PATH_FIRST) npm install --silent --no-audit --no-fund
	touch $@
