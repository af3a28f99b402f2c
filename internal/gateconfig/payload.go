package gateconfig

import (
	"slices"
	"strings"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/enforcer/payload"
	"github.com/levee/levee/internal/config"
)

// CheckPayload compiles the rules and schemas of settings that were read from path, and gives each mistake with its line.
func CheckPayload(settings *config.Config, path string) error {
	if _, problems := payloadChecker(&settings.Gate.WebSockets.Checks, false); problems != nil {
		return config.Locate(path, problems)
	}
	return nil
}

func addPayloadChecks(to *enforcer.WebSockets, from *config.GatePayload, offline bool) error {
	checker, problems := payloadChecker(from, offline)
	if problems != nil {
		return problems
	}
	if checker != nil {
		// The guard calls any type "other" that it has not been told of.
		to.Checker, to.Types = checker, slices.Concat(to.Types, from.Types())
	}
	return nil
}

// payloadChecker gives nil if the checks are off. Offline, its errors may quote a message.
func payloadChecker(from *config.GatePayload, offline bool) (*payload.Checker, config.Problems) {
	if !from.Enabled {
		return nil, nil
	}
	options := payload.Options{
		MaxDepth: from.MaxDepth, MaxKeys: from.MaxKeys, PassTexts: from.PassTexts, PassBinary: from.PassBinary, MaxCost: from.MaxCost, ShowRuleErrors: offline,
		SDP:        payload.SDP(from.SDP),
		Candidates: payload.Candidates{Paths: from.Candidates.Paths, Allow: from.Candidates.Allow, Deny: from.Candidates.Deny},
	}
	for _, ports := range from.Candidates.Ports {
		options.Candidates.Ports = append(options.Candidates.Ports, string(ports))
	}
	for _, schema := range from.Schemas {
		options.Schemas = append(options.Schemas, payload.Schema{Name: schema.Name, Types: schema.Types, JSON: schema.JSON})
	}
	for _, rule := range from.Rules {
		options.Rules = append(options.Rules, payload.Rule(rule))
	}
	checker, err := payload.New(options)
	var problems config.Problems
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, mistake := range joined.Unwrap() {
			place, message, _ := strings.Cut(mistake.Error(), ": ")
			problems = append(problems, config.Problem{File: "the config", Key: config.PayloadKey + "." + place, Message: message})
		}
	}
	return checker, problems
}
