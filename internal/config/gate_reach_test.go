package config

import (
	"strings"
	"testing"
)

func TestRulesThatCanNeverMatchAreRefused(t *testing.T) {
	breakers := func(a, b string) string { return "breakers: [{name: a, " + a + "}, {name: b, " + b + "}]" }
	priorities := func(a, b string) string {
		return "admission: {in_flight: 8, priorities: [{name: a, level: low, " + a + "}, {name: b, level: high, " + b + "}]}"
	}
	const shadowed, accepted = "b can never match, since the first that fits counts and all its requests go to a; move it", ""
	for _, test := range [][2]string{
		{breakers("routes: /api/**", "routes: /api/pay"), shadowed},
		{breakers("routes: /api/**", "routes: [/API, /api/*/**], methods: POST"), shadowed},
		{breakers("routes: /**", "message_types: join"), shadowed},
		{breakers("message_types: '*'", "message_types: join"), shadowed},
		{breakers("methods: get", "methods: HEAD"), shadowed},
		{breakers("routes: /x}, {name: c, routes: /y", "routes: [/x, /y]"), "go to a or c"},
		{breakers("routes: /api/pay", "routes: /api/**"), accepted},
		{breakers("routes: /api/*", "routes: /api/**"), accepted},
		{breakers("routes: /api/*/**", "routes: /api/**"), accepted},
		{breakers("routes: /api/**", "routes: [/api/pay, /pay]"), accepted},
		{breakers("routes: /api/**, methods: GET", "routes: /api/pay"), accepted},
		{breakers("routes: /api/**, sites: default", "routes: /api/pay"), accepted},
		{breakers("", "routes: /pay"), accepted},
		{breakers("routes: /**", ""), accepted},
		{priorities("", "routes: /login"), shadowed},
		{priorities("tiers: [anonymous, signed_in]", "tiers: signed_in"), shadowed},
		{priorities("tiers: anonymous", "routes: /login"), accepted},
		{priorities("routes: /login", ""), accepted},

		{priorities("routes: '/u/{id}'", ""), "as in /u/*"},
		{breakers("routes: '/users/:id/posts'", ""), "as in /users/*/posts"},
		{breakers("slow_routes: /u/<int:id>", "routes: /x"), "as in /u/*"},
		{"quotas: [{name: q, limit: 1, per: 1s, routes: '/u/:id'}]", "as in /u/*"},
		{"hot_keys: [{name: k, route: '/org/:org/rooms/*'}]", "as in /org/*/rooms/*"},
		{"websockets: {routes: '/ws/:room'}", "as in /ws/*"},
		{breakers("routes: ['/v1/jobs:cancel', '/:w:/r']", ""), accepted},

		{breakers("methods: PSOT", ""), "did you mean POST?"},
		{priorities("methods: delet", ""), "did you mean DELETE?"},
		{breakers("methods: '*'", ""), "leave the key out"},
		{breakers("methods: [put, PURGE, PROPFIND, LIST, QUERY, CONNECT]", ""), accepted},

		{"hot_keys: [{name: k, query: '?room='}]", "only the parameter's name"},
		{"hot_keys: [{name: k, query: 'filter[room]'}]", accepted},
		{breakers("latency: 500", "routes: /x"), "as in 500ms or 500s"},
		{breakers("failure_rate: 50", "routes: /x"), "for 50% write 0.5"},
		{breakers("failure_rate: 7%", "routes: /x"), "for 7% write 0.07"},
	} {
		section, want := test[0], test[1]
		_, err := Parse("levee.yaml", []byte("gate:\n  "+section))
		if (err == nil) != (want == accepted) || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", section, err, want)
		}
	}
}
