package gateconfig

import (
	"cmp"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/config"
)

func adaptive(q *config.Quota, terms *config.GateAdaptive) *enforcer.Adaptive {
	if !q.Adaptive {
		return nil
	}
	return &enforcer.Adaptive{
		Baseline: q.Baseline, MinRatio: q.MinRatio, MaxRatio: q.MaxRatio,
		Period: terms.Period, MinRequests: terms.MinRequests, DeadBand: terms.DeadBand, Cooldown: terms.Cooldown,
		ErrorRate: terms.ErrorRate, ErrorPeriods: terms.ErrorPeriods, ErrorCut: terms.ErrorCut,
	}
}

func hotKeys(from []config.HotKey) (keys []enforcer.HotKey) {
	for _, k := range from {
		keys = append(keys, enforcer.HotKey{
			Name: k.Name, By: enforcer.Key(k.By), Route: k.Route, Query: k.Query, Header: k.Header, Sites: k.Sites, Routes: k.Routes,
			Per: k.Per, Factor: k.Factor, Floor: k.Floor, MinPeers: k.MinPeers, AlertOnly: k.AlertOnly,
		})
	}
	return keys
}

func devices(from *config.GateDevices) *enforcer.Devices {
	if !from.Reputation {
		return nil
	}
	return &enforcer.Devices{
		Threshold: from.Threshold, Share: from.Share, Probation: from.Probation, NewPerAddress: from.NewPerAddress,
		Grace: cmp.Or(from.Grace, -1), Required: from.Required,
	}
}
