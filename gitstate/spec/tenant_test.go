package spec

import "testing"

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"shop", "shop", true}, {"shop", "shop2", false}, {"shop*", "shop", true}, {"shop*", "myshop", false},
		{"*", "", true}, {"a*a", "a", false}, {"a*b*c", "abcbc", true}, {"*-eu", "x-eu-y", false}, {"", "a", false},
	} {
		if got := Match(c.pattern, c.name); got != c.want {
			t.Errorf("Match(%q, %q) = %v", c.pattern, c.name, got)
		}
	}
}

func TestTenants(t *testing.T) {
	c := &Cluster{Tenants: []Tenant{
		{Pipelines: []string{"shop*"}, Namespaces: []string{"shop-*"}, AnalysisHosts: []string{"prom:9090", "*.Shop.svc", "[::1]"}},
		{Pipelines: []string{"shop", "cni"}, Unrestricted: true},
		{Pipelines: []string{"dns"}, Unrestricted: true, RequirePromotion: true},
	}}
	for pipeline, want := range map[string]*Tenant{"shop": &c.Tenants[0], "cni": nil, "dns": &c.Tenants[2], "other": nil} {
		if got, allowed := c.Tenant(pipeline); got != want || allowed != (pipeline != "other") {
			t.Errorf("%s: got %+v, %v", pipeline, got, allowed)
		}
	}
	free, allowed := new(Cluster).Tenant("any")
	shop, dns := &c.Tenants[0], &c.Tenants[2]
	if !allowed || !free.AllowsNamespace("x") || !free.AllowsHost("x") || !dns.AllowsNamespace("x") || !shop.AllowsNamespace("shop-a") || shop.AllowsNamespace("shop") {
		t.Error("the limits on namespaces are wrong")
	}
	for host, want := range map[string]bool{"PROM:9090": true, "prom:80": false, "prom": false, "a.shop.svc:80": true, "a.shop.svc.example:80": false, "[::1]:80": true} {
		if shop.AllowsHost(host) != want {
			t.Errorf("AllowsHost(%q) is not %v", host, want)
		}
	}
}
