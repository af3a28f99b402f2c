package review

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

const (
	leastPoints, maxClusters = 5, 5
	// leastSpread keeps a feature in which nearly all agree from being blown up to an axis.
	leastSpread = 0.1
)

// plot projects the samples. Suspects go by their campaign, or else by their rule.
func plot(s *samples, memberships []audit.Total, ownCampaign string) admin.Plot {
	result := admin.Plot{Groups: []admin.Cluster{}}
	places, axes := project(slices.Concat(s.ordinary, s.others, s.own))
	if places == nil {
		return result
	}
	result.X, result.Y = axes[0], axes[1]
	ordinary := admin.Cluster{Kind: admin.ClusterOrdinary, Name: "ordinary clients", Points: places[:len(s.ordinary)]}
	own := admin.Cluster{Kind: admin.ClusterSubject, Name: "this subject", Points: slices.Clone(places[len(places)-len(s.own):])}
	if ownCampaign != "" {
		own.Name = "this campaign"
	}
	campaigns, byName := map[schemas.Digest]string{}, map[string]admin.Cluster{}
	for i := range memberships {
		campaigns[memberships[i].Subject] = memberships[i].Campaign
	}
	for i := range s.others {
		cluster, place := admin.Cluster{Kind: admin.ClusterRule, Name: s.others[i].rule}, places[len(s.ordinary)+i]
		switch campaign := campaigns[s.others[i].hash]; campaign {
		case "":
		case ownCampaign:
			own.Points = append(own.Points, place)
			continue
		default:
			cluster = admin.Cluster{Kind: admin.ClusterCampaign, Name: "campaign:" + campaign}
		}
		cluster.Points = byName[cluster.Name].Points
		cluster.Points = append(cluster.Points, place)
		byName[cluster.Name] = cluster
	}
	others := slices.SortedFunc(maps.Values(byName), func(a, b admin.Cluster) int {
		return cmp.Or(cmp.Compare(len(b.Points), len(a.Points)), cmp.Compare(a.Name, b.Name))
	})
	if len(others) > maxClusters {
		rest := admin.Cluster{Kind: admin.ClusterRule, Name: "other suspects"}
		for _, cluster := range others[maxClusters-1:] {
			rest.Points = append(rest.Points, cluster.Points...)
		}
		others = append(others[:maxClusters-1], rest)
	}
	result.Groups = slices.DeleteFunc(slices.Concat([]admin.Cluster{ordinary}, others, []admin.Cluster{own}), func(c admin.Cluster) bool { return len(c.Points) == 0 })
	return result
}

// project gives the points' places along the first two principal components of their scaled, standardised features.
// It gives nil for too few points, or if all are alike.
func project(points []point) (places [][2]float64, axes [2]admin.Axis) {
	if len(points) < leastPoints {
		return nil, axes
	}
	const features = int(measure.NumFeatures)
	data := mat.NewDense(len(points), features, nil)
	for i := range points {
		for feature, value := range points[i].vector.Scaled() {
			data.Set(i, feature, float64(value))
		}
	}
	column := make([]float64, len(points))
	for feature := range features {
		mean, deviation := stat.MeanStdDev(mat.Col(column, feature, data), nil)
		floats.AddConst(-mean, column)
		floats.Scale(1/max(deviation, leastSpread), column)
		data.SetCol(feature, column)
	}
	var components stat.PC
	if !components.PrincipalComponents(data, nil) {
		return nil, axes
	}
	variances := components.VarsTo(nil)
	total := floats.Sum(variances)
	if total < 1e-9 || math.IsNaN(total) {
		return nil, axes
	}
	var directions mat.Dense
	components.VectorsTo(&directions)
	places = make([][2]float64, len(points))
	for axis := range axes {
		loadings := mat.Col(nil, axis, &directions)
		axes[axis] = admin.Axis{Name: orient(loadings), Share: rounded(variances[axis] / total)}
		for i := range places {
			places[i][axis] = rounded(floats.Dot(data.RawRowView(i), loadings))
		}
	}
	return places, axes
}

// orient turns a component so that its main feature grows along it, and names it by its two main features.
func orient(loadings []float64) string {
	order := make([]int, len(loadings))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(math.Abs(loadings[b]), math.Abs(loadings[a])) })
	if loadings[order[0]] < 0 {
		floats.Scale(-1, loadings)
	}
	words := func(feature int) string { return strings.ReplaceAll(measure.Feature(feature).String(), "_", " ") }
	switch name, second := "more "+words(order[0]), loadings[order[1]]; {
	case math.Abs(second) < loadings[order[0]]/2:
		return name
	case second < 0:
		return name + ", less " + words(order[1])
	default:
		return name + ", more " + words(order[1])
	}
}
