"""Points Slicer's temporary settings at the test's directory, so that the user's stay untouched."""

import os
from pathlib import Path

import ctk
import slicer

directory = os.environ["MPUNET_DESKTOP_DIRECTORY"]
for settings in (slicer.app.userSettings(), slicer.app.revisionUserSettings()):
    assert "-tmp" in settings.fileName()
    settings.clear()
slicer.app.revisionUserSettings().setValue("Extensions/InstallPath", f"{directory}/extensions")
for key, value in {
    "Developer/DeveloperMode": "true",
    "Extensions/AutoUpdateCheck": "false",
    "MainWindow/DontShowDisclaimerMessage": 1024,  # QMessageBox.Ok
    "Modules/HomeModule": "Data",
    "TemporaryPath": f"{directory}/temporary",
    slicer.dicomDatabaseDirectorySettingsKey: f"{directory}/dicom-database",
}.items():
    slicer.app.userSettings().setValue(key, value)
Path(directory, "dicom-database").mkdir()
ctk.ctkDICOMDatabase().openDatabase(f"{directory}/dicom-database/ctkDICOM.sql")
slicer.util.exit()
