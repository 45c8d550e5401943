@echo off
rem Double-click to install vcprep. It finds a Python for install.py, and passes its arguments on.
setlocal
set STATUS=1
pushd "%~dp0"
if not exist install.py goto still_zipped

set PYTHON=
for %%P in ("py -3" "python" "py -3.14" "py -3.13" "py -3.12" "py -3.11" "python3") do call :try %%P
if defined PYTHON goto install
echo No Python that vcprep can use was found. It needs Python 3.11 to 3.14, 64-bit.
echo.
echo   1. Get the "Windows installer (64-bit)" of Python 3.14 from https://www.python.org/downloads/windows/
echo      Look down the list for it. The newest Python, at the top, will not do.
echo   2. Run it, and tick "Add python.exe to PATH" on its first page.
echo   3. Double-click install.bat again.
goto end

:still_zipped
echo install.py is not beside install.bat. If this is a zip file, right-click it, choose "Extract All",
echo and double-click install.bat in the folder that this makes.
goto end

:install
call %PYTHON% install.py %*
set STATUS=%errorlevel%
if "%STATUS%"=="0" goto end
echo.
echo vcprep is not installed yet. When you have done what it says above, double-click install.bat again.

:end
popd
echo.
pause
exit /b %STATUS%

rem Finding it is not enough: without Python, "python" is a stub that only points to the Microsoft Store.
:try
if defined PYTHON exit /b
call %~1 install.py --check <nul >nul 2>&1
if "%errorlevel%"=="0" set "PYTHON=%~1"
exit /b
