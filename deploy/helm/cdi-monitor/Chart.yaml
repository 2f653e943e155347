apiVersion: v2
name: cdi-monitor
description: Watches deployed risk models for calibration decay, and says when to recalibrate.
version: 0.4.0
appVersion: 0.4.0
