.PHONY: test-rollouts

# The controller is built once for each version of its go.mod, and kept with the other tools.
test-rollouts: tools ## Compare the built-in verifier with the real Argo Rollouts controller
	@$(PROVIDE) prometheus
	@set -e; dir="$$TOOLS_CACHE/go/rollouts-$$(cksum <testdata/tools/rollouts/go.mod | cut -d' ' -f1)"; \
	if [ ! -x "$$dir/rollouts-controller" ]; then \
	  echo "tools: building rollouts-controller with Go into $$dir; this is done once and takes several minutes" >&2; \
	  mkdir -p "$$dir"; \
	  go -C testdata/tools/rollouts build -o "$$dir/partial" github.com/argoproj/argo-rollouts/cmd/rollouts-controller; \
	  mv "$$dir/partial" "$$dir/rollouts-controller"; \
	fi; \
	mkdir -p "$$TOOLS_BIN"; ln -sf "$$dir/rollouts-controller" "$$TOOLS_BIN/rollouts-controller"
	go test -count=1 -timeout 30m ./reconciler/internal/verify/testdata/differential $(TESTFLAGS)
