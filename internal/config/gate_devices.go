package config

import "time"

// GateDevices makes quotas depend on a device's reputation.
type GateDevices struct {
	Reputation    bool          `yaml:"reputation" doc:"Score each device that gate.identity vouches for, from 0 to 100."`
	Threshold     int           `yaml:"threshold" min:"1" max:"100" doc:"The score from which a device has the whole of its quotas."`
	Share         float64       `yaml:"share" min:"0.01" max:"1" doc:"What a lower score has of each quota that counts by address, user or device."`
	Probation     time.Duration `yaml:"probation" min:"1m" max:"24h" doc:"A new device reaches the threshold after good requests in so many minutes."`
	NewPerAddress int           `yaml:"new_per_address" min:"1" max:"1000000000" doc:"Devices at one address that may begin their probation in an hour."`
	Grace         time.Duration `yaml:"grace" min:"0s" max:"366d" doc:"For so long after scoring began, only devices that have offended are held to the share."`
	Required      bool          `yaml:"required" doc:"Hold requests without a device to the share too."`
}

func defaultDevices() GateDevices {
	return GateDevices{Threshold: 60, Share: 0.2, Probation: 5 * time.Minute, NewPerAddress: 60, Grace: 24 * time.Hour}
}

func (id *GateIdentity) namesDevice() bool {
	return id.Headers.Device != "" || id.JWT.Claims.Device != ""
}

func (d *decoder) checkDevices(g *Gate) {
	switch {
	case g.Devices.Reputation && !g.Identity.namesDevice():
		d.report("gate.devices.reputation", "needs gate.identity to name a header or a claim for the device")
	case g.Devices != defaultDevices() && d.lines["gate.devices.reputation"] == 0:
		d.report("gate.devices", "does nothing without reputation: true")
	}
}
