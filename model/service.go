package model

// Service says which service an adapter is talking to. Several services share
// each API, so an adapter cannot tell by itself. With the zero value, an adapter
// assumes the vendor that defined its API.
type Service struct {
	// Name is what error messages call the service, such as "Mistral".
	Name string
	// Catalogue is the service's ID in the model catalogue, such as "xai". If it
	// is empty, a model is looked up by its name alone.
	Catalogue string
	// URLSetting and KeySetting tell the user where to correct the address and
	// the key. They are usually the names of environment variables.
	URLSetting, KeySetting string
	// NeedsKey makes a call fail before it is sent if there is no key.
	NeedsKey bool
}
