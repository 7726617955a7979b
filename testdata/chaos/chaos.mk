.PHONY: chaos
chaos: build tools ## Inject each kind of fault once; FAULTS=1000 for a long run, FOR=30m to cut it short, SEED=N for another script
	go test -count=1 -timeout 0 -v ./testdata/chaos -args -sluice "$(CURDIR)/bin/sluice" -seed $(or $(SEED),1) -faults $(or $(FAULTS),0) -for $(or $(FOR),0)
