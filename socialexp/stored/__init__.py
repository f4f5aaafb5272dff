"""Reading what earlier releases stored. No other package knows that there were any."""
