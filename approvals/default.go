package approvals

func byDefault(call Call) Decision {
	if call.Class == ReadOnly {
		return Decision{Action: Allow}
	}
	return Decision{Action: Ask}
}
