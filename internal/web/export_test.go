package web

import (
	"github.com/clew-project/clew/internal/record"
	"github.com/clew-project/clew/internal/web/route"
)

// ProxyRoutes returns the routes of the proxy port.
func (s *Server) ProxyRoutes() []route.Route { return s.proxy.OwnRoutes() }

// Keeper returns the history that the server reads.
func (s *Server) Keeper() *record.Keeper { return s.keeper }
