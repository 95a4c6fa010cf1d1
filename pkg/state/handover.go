package state

import (
	"slices"

	"github.com/credmint/credmint/pkg/manifests"
)

// Handover is a Secret on its way from one record to another. The two are saved
// apart, so a kill could leave it with both or with neither. For as long as the
// install lists it, Open therefore gives it back.
type Handover struct {
	From manifests.Ref `json:"from"`
	Copy Copy          `json:"copy"`
}

func (l *loader) undoHandovers() {
	for _, h := range l.Install.Handovers {
		giver := l.Records[h.From]
		if giver == nil {
			continue
		}
		for _, record := range l.Records {
			if record.Secret.Name == h.From.Name {
				record.Copies = slices.DeleteFunc(record.Copies, func(c Copy) bool { return c.Namespace == h.Copy.Namespace })
			}
		}
		giver.Copies = append(giver.Copies, h.Copy)
	}
}

func (i *Install) check() error {
	if i == nil {
		return nil
	}
	var files []string
	for _, h := range i.Handovers {
		files = append(files, h.Copy.File)
	}
	return checkFileNames(files...)
}
