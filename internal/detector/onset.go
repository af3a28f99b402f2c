package detector

import (
	"math"

	"github.com/levee/levee/internal/measure"
)

// capOnsets lets what has only just set in count for no more of a young site's minute than it would of a settled site's.
// Such a baseline rests on so few minutes that the first seconds of an attack would make all of it look usual.
// What goes on and is not found guilty is learned in full a minute later.
func (t *routeTable) capOnsets(r *route) {
	const steeper, deviations, earlierShare = 1.25, 2, 0.2
	end := r.Second - r.Second%60 + 59
	watched := min(max(end+1-t.Born, 1), 60)
	// An even flow would leave this share of the minute's count in the 3-second window.
	evenShare := (1 - measure.Burst.Fade(watched)) / (1 - measure.Burst.Fade(1)) / float32(watched)
	fade := measure.Burst.Fade(end - r.Second)
	for i, count := range &r.Current {
		// The conversions keep a compiler from fusing operations, which would round differently on another processor.
		even := evenShare * count
		rising := fade*r.Burst[i] > float32(steeper*even)+float32(deviations*float32(math.Sqrt(float64(even))))
		// A job that ends every minute has left something in the window from the minute before.
		if rising && r.Recent[i] < (1+earlierShare)*count {
			r.Current[i] = min(count, mostToLearn(r.Baseline[i], settledLeeway))
		}
	}
}
