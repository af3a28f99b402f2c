package detector

import "github.com/levee/levee/internal/measure"

// Holds counts a sender's profiles among those that campaigns are made of, and its examples for training.
func (j *Judge) Holds(key measure.Key) (profiles, examples int) {
	for harm := range j.Pools {
		if _, held := j.Pools[harm].slots[key]; held {
			profiles++
		}
	}
	for i := range j.Training.Examples {
		if j.Training.Examples[i].Key == key {
			examples++
		}
	}
	return profiles, examples
}

// Erase drops those, withdrawn examples too. A forest that was trained on one stays, and names nobody.
func (j *Judge) Erase(key measure.Key) {
	for harm := range j.Pools {
		j.Pools[harm].acquit(key)
	}
	clear(j.texts[:])
	j.Training.withdraw(key)
	for i := range j.Training.Examples {
		if held := &j.Training.Examples[i]; held.Key == key {
			*held = heldExample{Withdrawn: true}
		}
	}
}
