package openai

import (
	"github.com/belay/belay/internal/providers/catalogue"
	"github.com/belay/belay/model"
)

// capabilities describes a model from the catalogue, because OpenAI's API does
// not describe models. The vendor is a [model.Service.Catalogue].
func capabilities(vendor, name string) model.Capabilities {
	m, _ := catalogue.Find(catalogue.Vendor(vendor), name)
	return m.Capabilities()
}

// effort returns the model's level that is nearest to the request's. It returns
// "" if no level is to be sent.
func effort(vendor string, req model.Request) string {
	m, _ := catalogue.Find(catalogue.Vendor(vendor), req.Model)
	return m.Effort(req.Effort)
}
