"""History: what each card, terminal or device has done. Start reading at `history.History.observe`."""
