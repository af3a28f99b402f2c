package gateconfig

import (
	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/config"
)

func breakers(from []config.Breaker) (list []enforcer.Breaker) {
	for i := range from {
		list = append(list, enforcer.Breaker(from[i]))
	}
	return list
}
