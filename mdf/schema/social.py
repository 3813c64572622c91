"""The tables of who meets and knows whom."""

from mdf.schema.columns import events, measure, other

SOCIAL = (
    events(
        "contacts",
        "Sightings of another participant: imported, or derived from Bluetooth and Wi-Fi Direct scans",
        other("The participant who was seen", required=True),
        measure("source", "string", "`bluetooth`, `wifi_p2p`, or as imported"),
        measure("rssi", "int", "Signal strength", "dBm", (-150, 20)),
    ),
)
